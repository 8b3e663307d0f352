<ETHERNETKRL>
  <CONFIGURATION>
    <EXTERNAL>
      <IP>{{listen_ip}}</IP>
      <PORT>{{listen_port}}</PORT>
      <TYPE>Server</TYPE>
    </EXTERNAL>
    <INTERNAL>
      <ENVIRONMENT>Program</ENVIRONMENT>
      <BUFFERING Mode="FIFO" Limit="16" />
      <ALIVE Set_Flag="205" />
      <PROTOCOL>TCP</PROTOCOL>
      <MESSAGES Display="disabled" Logging="error" />
    </INTERNAL>
  </CONFIGURATION>
  <RECEIVE>
    <XML>
      <ELEMENT Tag="Grasp/Pose/@X" Type="REAL" />
      <ELEMENT Tag="Grasp/Pose/@Y" Type="REAL" />
      <ELEMENT Tag="Grasp/Pose/@Z" Type="REAL" />
      <ELEMENT Tag="Grasp/Pose/@A" Type="REAL" />
      <ELEMENT Tag="Grasp/Pose/@B" Type="REAL" />
      <ELEMENT Tag="Grasp/Pose/@C" Type="REAL" />
      <ELEMENT Tag="Grasp/Part/@Class" Type="STRING" />
      <ELEMENT Tag="Grasp/Part/@Width" Type="REAL" />
      <ELEMENT Tag="Grasp/Part/@Depth" Type="REAL" />
      <ELEMENT Tag="Grasp/Part/@Heading" Type="REAL" />
      <ELEMENT Tag="Grasp/Head/@Code" Type="INT" />
      <ELEMENT Tag="Grasp/Head/@Id" Type="INT" />
      <ELEMENT Tag="Grasp" Set_Flag="204" />
    </XML>
  </RECEIVE>
  <SEND>
    <XML>
      <ELEMENT Tag="Request/Flange/@X" />
      <ELEMENT Tag="Request/Flange/@Y" />
      <ELEMENT Tag="Request/Flange/@Z" />
      <ELEMENT Tag="Request/Flange/@A" />
      <ELEMENT Tag="Request/Flange/@B" />
      <ELEMENT Tag="Request/Flange/@C" />
      <ELEMENT Tag="Request/Head/@Class" />
      <ELEMENT Tag="Request/Head/@Id" />
    </XML>
  </SEND>
</ETHERNETKRL>
